"""The base class of commands, and the process set-up for the command line."""
