"""The service that raises spike alerts and delivers them."""
