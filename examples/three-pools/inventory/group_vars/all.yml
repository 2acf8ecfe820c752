---
# Make these groups first. examples/README.md has their rules.
front_group: sg-0aaaaaaaaaaaaaaaa
back_group: sg-0bbbbbbbbbbbbbbbb
payments_group: sg-0cccccccccccccccc

shop_image: nginx
