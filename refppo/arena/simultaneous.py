"""Simultaneous games differ in how a seat leaves, and PettingZoo's conversion to turns takes only one way."""

from typing import Any

from pettingzoo.utils import BaseParallelWrapper

from refppo.arena.referee import broken


class Simultaneous(BaseParallelWrapper):  # type: ignore[misc]  # PettingZoo has no types
    """Each step reports all of the seats that were playing, and no other. `agents` has those that go on.

    A seat is out once it is terminated or truncated, even if the game keeps it in `agents` or in the dicts.
    """

    def __init__(self, game: Any) -> None:
        super().__init__(game)
        self.metadata, self.render_mode = getattr(game, "metadata", {}), getattr(game, "render_mode", None)

    def reset(self, **keywords: Any) -> Any:
        match self.env.reset(**keywords):
            case {} as seen, {} as infos:
                self.seen, self.agents, self.out = seen, list(self.env.agents), list[Any]()
                return seen, {seat: infos.get(seat, infos) for seat in self.agents}
        raise broken("reset() must return two dicts: observations and infos")

    def step(self, actions: dict[Any, Any]) -> Any:
        try:
            result = self.env.step(actions)
        except KeyError as error:
            for seat in self.out:
                if seat in error.args:
                    raise broken(
                        f"step() wants an action of {seat}, which is out; remove it from agents"
                    ) from error
            raise
        match result:
            case [{}, {}, {}, {}, {}] as outcome:
                return self._whole(*outcome)
        raise broken("step() must return five dicts: observations, rewards, terminations, truncations, infos")

    def _whole(self, seen: Any, rewards: Any, terminated: Any, truncated: Any, infos: Any) -> Any:
        for seat in self.out:
            if rewards.get(seat):
                raise broken(f"{seat} got a reward after its last step; give it with that step")
        seats = [seat for seat in dict.fromkeys([*self.agents, *self.env.agents]) if seat not in self.out]
        self.out += [seat for seat in seats if terminated.get(seat) or truncated.get(seat)]
        self.agents = [seat for seat in seats if seat not in self.out]
        for seat in set(self.agents).difference(self.env.agents):
            raise broken(f"{seat} left agents, but was neither terminated nor truncated")
        # A seat that leaves with no last observation keeps the one before.
        self.seen = {seat: seen[seat] if seat in [*seen, *self.agents] else self.seen[seat] for seat in seats}
        blanks: Any = (rewards, 0), (terminated, False), (truncated, False), (infos, {})
        return self.seen, *({seat: given.get(seat, blank) for seat in seats} for given, blank in blanks)
