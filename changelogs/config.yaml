---
title: vpcnet.cni
vcs: auto
changes_file: changelog.yaml
changes_format: combined
ignore_other_fragment_extensions: true
keep_fragments: false
notesdir: fragments
changelog_nice_yaml: true
output:
  - file: CHANGELOG.rst
    format: rst
