"""Where packages come from. Each source turns requests into pins, and pins into addresses."""
