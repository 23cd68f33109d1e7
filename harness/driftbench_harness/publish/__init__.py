"""Submissions, their verification, the leaderboard and comparisons."""
