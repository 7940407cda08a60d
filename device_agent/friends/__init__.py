"""Friendships with other accounts, and the tasks that friends send each other."""
