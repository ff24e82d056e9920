"""The routes of the HTTP interface. Each turns a request into a call of `Gallery`."""
