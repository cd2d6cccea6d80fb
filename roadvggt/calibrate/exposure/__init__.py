"""Making views of one spot agree in colour."""
