"""Put rows and their facts together as a corpus, and check them."""
