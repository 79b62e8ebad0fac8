check_trainer = None
