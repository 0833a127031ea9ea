"""What a graded folder looks like to people and to CI."""
