"""Tables, files, plots and pages for the user."""
