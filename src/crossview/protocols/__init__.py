"""Methods and models scored over trials, and the reports of that."""
