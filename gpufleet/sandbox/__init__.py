"""A local stand-in for Google Cloud, on which the unchanged program runs."""
