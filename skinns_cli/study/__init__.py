"""The rolling option study: windows, tasks and scoring."""
