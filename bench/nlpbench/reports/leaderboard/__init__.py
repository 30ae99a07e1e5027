"""The leaderboard: tables, highlights and plots for each ranking."""
