"""The gallery's web page and its HTTP interface."""
