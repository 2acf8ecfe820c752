---
web_image: nginx
