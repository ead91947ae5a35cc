"""What a fitted model learned, as tables and sentences."""
