farside_script_tests(fortran fortran.py Calls Header)
