"""``show_chart``: a query's rows, and the page that draws them."""
