"""D3M (Punnappurath, Balaji, Mohan and Rajagopalan, ECCV 2016)."""
