"""refppo: a small PPO that can be read in one sitting, and trusted."""
