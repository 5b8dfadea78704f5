"""Extract data from websites, with configurable crawling rules."""
