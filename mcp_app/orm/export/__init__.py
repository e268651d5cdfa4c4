"""All of a query's rows, as a file behind a link."""
