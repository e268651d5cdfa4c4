"""One call of a view: the requests that a browser would make, and what comes of them."""
