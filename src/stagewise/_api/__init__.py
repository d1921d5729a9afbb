"""The public functions, each of which joins the other packages for one command."""
