def test_a_listing_takes_a_name_or_a_file_and_refuses_a_misspelling(project):
    project("demo")

    for command in (["runs"], ["history"], ["tests"], ["promotions"], ["pipeline", "nights"]):
        listed = project(*command, "support", "--json").json
        misspelt = project(*command, "suport")

        assert listed and project(*command, "support.yaml", "--json").json == listed
        assert misspelt.code == 2 and 'Did you mean "support"?' in misspelt.err
