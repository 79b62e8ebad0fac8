"""The course: an assignment in which the student writes PPO and its tests, and bug hunts."""
