"""Writers of small files in instruments' formats, and checks that their readers' tests share."""
