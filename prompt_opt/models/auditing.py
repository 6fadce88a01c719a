def audit():
    pass
