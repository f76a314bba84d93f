"""The experiments of the two papers, their controls, and the page that reports them."""
