"""HTTP: the streaming response, and `ChatApp`. Importing the first does not load the second."""
