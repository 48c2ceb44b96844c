# For parley serve --config. The keys are the flags of parley serve, and service.md in the docs describes the sources.
data: /var/lib/parley
listen: 127.0.0.1:4022
# The default is the host's name. It is fixed at the first start.
#name: north

#sources:
#  - {name: shop, postgres: "${SHOP_DSN}", tables: [public.*], snapshot: true}
