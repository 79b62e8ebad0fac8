Script = check_rollout = None
