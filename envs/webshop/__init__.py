"""WebShop: a client of its server, and a reimplementation."""
