"""The main screens, one for each tab, and the parts that they share."""
