"""Tables that list image files with their labels, as people and their tools save them."""
