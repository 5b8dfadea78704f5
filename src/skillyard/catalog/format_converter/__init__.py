"""Convert documents and tables between formats."""
