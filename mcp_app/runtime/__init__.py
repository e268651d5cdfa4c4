"""What our work runs on and inside: threads, transactions and the project's middleware."""
