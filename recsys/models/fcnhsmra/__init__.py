"""FCNHSMRA_HRS (Khalaji and Mohammadnejad 2019) and the five methods that it is compared with."""
