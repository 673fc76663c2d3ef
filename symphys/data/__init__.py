"""Tables: reading them however they were saved, and taking checked columns from them."""
