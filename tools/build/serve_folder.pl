# Serves a folder's files on a free loopback port, which it prints. For prefix_test.sh.
# It is in Perl because every Debian system has Perl, and not every one has Python.
use strict;
use warnings;
use IO::Socket::INET;

chdir $ARGV[0] or die "cannot enter $ARGV[0]: $!";
my $server = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 4) or die "cannot listen: $!";
print $server->sockport, "\n";
close STDOUT;

while (my $client = $server->accept) {
  my $request = do { local $/ = "\r\n\r\n"; <$client> };
  my ($status, $body) = ('404 Not Found', '');
  if ($request =~ m{^GET /(\w+) } && open my $file, '<', $1) {
    ($status, $body) = ('200 OK', do { local $/; <$file> });
  }
  print $client "HTTP/1.0 $status\r\nContent-Length: ", length $body, "\r\n\r\n", $body;
}
