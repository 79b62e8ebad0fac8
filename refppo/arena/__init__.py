"""Games, on PettingZoo.

In reading order: games, referee, agents, play, self_play, matches, benchmark, tournament, heat_map.
"""
