"""One SELECT, rewritten so that it reads only what its caller may see."""
