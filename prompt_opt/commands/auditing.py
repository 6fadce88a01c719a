def audit_file():
    pass
