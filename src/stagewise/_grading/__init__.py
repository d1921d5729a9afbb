"""From a question, its true answers and a reply, to a grade. Nothing here knows which model replied."""
