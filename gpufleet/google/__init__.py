"""Read-only questions to Google Cloud's REST APIs."""
