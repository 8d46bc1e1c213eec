"""What generated source may use. It needs torch only: reproducers copy these definitions."""
