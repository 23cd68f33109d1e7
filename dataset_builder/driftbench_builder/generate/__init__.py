"""`build generate`: a fresh eight-category benchmark from any news."""
