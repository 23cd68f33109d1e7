"""Users' tables, as people, spreadsheets and data frames save them."""
