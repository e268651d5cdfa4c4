"""Reading a page: its text, its forms and their errors."""
