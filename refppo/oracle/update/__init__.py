check_update = None
