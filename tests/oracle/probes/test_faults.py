from refppo.oracle.probes import VARIANTS


def test_each_fault_says_what_the_agent_does_and_how_to_fix_it():
    assert [(fault.kind, fault.name, *fault.message.splitlines()) for fault in VARIANTS] == [
        (
            "fault",
            "discount-ignored",
            "The agent waits for a reward that gamma makes worth less than the one at hand.",
            "Fix: see that the given gamma reaches the returns, and is not swapped with lambda.",
        ),
        (
            "fault",
            "mask-ignored",
            "The agent takes forbidden actions, or took them while it learnt.",
            'Fix: apply info["action_mask"] in training and in acting. With no masks, pass skip=["masks"].',
        ),
        (
            "fault",
            "memory-unused",
            "The agent does the same whichever cue it saw two steps before.",
            'Fix: carry the memory between steps, in training and acting. With none, pass skip=["memory"].',
        ),
    ]
